# streamid's settings, each with its default. Flags override them. See docs/configuration.md.
# An empty value keeps its default, and paths are relative to this file.

models:                     # the folder of voices; models/ in a checkout, otherwise in your data folder

decision:
  rule: fused               # picks `best`: fused, product, vote or combo
  stranger_rate: 0.03       # tolerated share of strangers given a name in a call, 0.0001 to 0.5
  window_seconds: 5         # the most audio behind a live decision, 0.5 to 60
  interval_seconds: 0.25    # between a stream's decisions, 0.05 to 5
  combo_n:                  # how many of product's best stand in combo's recount; half the speakers if unset

# For every stream, unless its source says otherwise.
stream:
  tags: {}                  # text that comes back on its events, such as {room: kitchen}
  claim:                    # who it is said to be; events then say accepted, rejected or undecided
  group:                    # only this group's members can be named

# Members of these groups raise a `watch` event when they are heard on any stream (docs/phone.md).
watch:
  groups: []
  false_alarm_rate: 0.01    # tolerated share of other people's calls that raise one, 0.0001 to 0.5

# The embedder. `streamid model` stores one in the models folder, which is used without any setting here.
embedding:
  model:                    # another: an ONNX file, a folder from `streamid train`, or hf:OWNER/REPOSITORY/FILE
  cpu_budget: 0.5           # share of one core that embeddings may use on live audio

# See docs/audio.md.
microphone:
  device:                   # a name from `streamid listen --list-devices`, or words from one; the system's if unset.
                            # Beside `wyoming.listen` or `audiosocket.listen`, only a device named here is opened
  channel:                  # use only this channel, counted from 1; mixed if unset

# Receiving RTP: live, from captures and in replay. See docs/rtp.md.
rtp:
  listen: []                # like --rtp; for example ["0.0.0.0:5004", "[::1]:6000-6010"]
  allow: []                 # permitted senders, such as [192.0.2.7, 10.0.0.0/8]; empty permits everyone
  payload_types: {}         # dynamic types, such as {96: opus/48000/2, 97: L16/16000}; Asterisk's are built in
  sdp:                      # or an SDP file to read them from
  reorder_seconds: 0.06     # how long to wait for a missing packet; packets in order never wait
  conceal: skip             # skip the frames that touch a gap, or fill it: zeros, repeat
  idle_seconds: 30          # a stream ends after this long without a packet
  max_streams: 8192         # in each worker; further streams are refused and counted
  max_lag_seconds: 1        # under overload, packets that have waited longer are dropped and counted

# The network that `streamid replay` sends files through.
replay:
  loss: 0.05                # 5% of packets are lost
  burst: 1                  # mean packets in a run of losses; 1 is independent loss
  trace:                    # a file of 0 (delivered) and 1 (lost), used instead of loss and burst
  jitter_seconds: 0         # each packet is delayed by up to this
  reorder: 0                # share of packets that arrive after the next one
  duplicate: 0              # share of packets that arrive twice
  seed: 0                   # of the losses and delays
  codec: l16                # keeps the file's bandwidth; or pcmu, pcma, g722, opus
  packet_ms: 20             # of audio in a packet

# The web page, the voice API, events and audio over HTTP (docs/http.md).
http:
  listen:                   # HOST:PORT, or PORT for loopback; the same as --http
  token:                    # if unset, one is made, and streams and events on loopback need none
  hosts: []                 # DNS names that clients may use, besides localhost and this machine's name
  origins: []               # web pages that may open the WebSockets, such as https://app.example
  max_clients: 500          # WebSockets open at once
  cert_file:                # serve HTTPS with this PEM certificate
  key_file:                 # its key, unless that is in the same file

# Speaker sensors and the events, over MQTT (docs/home-assistant.md).
mqtt:
  host:                     # the broker; MQTT is off without one
  port:                     # 1883, or 8883 with TLS
  username:
  password:
  tls:                      # true or false; on by itself if ca_file or cert_file is set
  ca_file:                  # the system's certificates if unset
  cert_file:                # a client certificate
  key_file:
  name:                     # tells listeners on one broker apart; this machine's host name if unset
  topic_prefix: streamid    # topics are PREFIX/NAME/...
  discovery_prefix: homeassistant
  events: all               # all, changes (all but decisions that repeat the last one) or none (only the sensors)

# A speech-to-text proxy that names the speaker of Home Assistant's voice commands (docs/home-assistant.md).
wyoming:
  listen:                   # HOST:PORT, or PORT for loopback; the same as --wyoming
  asr:                      # the recogniser behind it, such as tcp://127.0.0.1:10300
  allow: []                 # addresses or networks that may connect; needed beyond loopback
  drop: none                # commands that get an empty transcript: none, strangers, or unnamed (undecided ones too)
  wait_seconds: 0.05        # the most that a transcript waits for its speaker to reach the broker

# Asterisk's AudioSocket (docs/phone.md).
audiosocket:
  listen:                   # HOST:PORT, or PORT for loopback; the same as --audiosocket
  allow: []                 # addresses or networks that may connect; needed beyond loopback
  idle_seconds: 600         # a connection ends after this long without a message
  max_streams: 4096         # further connections are refused and counted

# URLs that events are posted to, signed as Standard Webhooks specifies (docs/phone.md).
webhooks: []
#  - url: https://crm.example/streamid
#    secret:                # from `openssl rand -base64 32`
#    events: [claim, watch, enrolment, end]
#    tags: {}               # only events with all of these
#    retry_seconds: 900     # how long an event is tried again
