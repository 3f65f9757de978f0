"""Events and speaker sensors over MQTT, announced to Home Assistant."""
