"""A Wyoming speech-to-text proxy, which names the speaker of each voice command on its way to the recogniser."""
