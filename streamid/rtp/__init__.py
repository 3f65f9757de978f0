"""RTP without sockets, files or a clock: datagrams and their arrival times in, audio out.

datagrams -> admission and fit -> playout -> pcm and decoders -> resampling -> concealment, as `receiver` runs them.
`sender` and `network` make and mistreat datagrams for replay.
"""
