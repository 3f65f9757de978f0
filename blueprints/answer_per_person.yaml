blueprint:
  name: Answer per person (streamid)
  description: >-
    Acts on a voice command for whoever said it. Actions and answers can use `{{ speaker }}`, and
    `{{ trigger.device_id }}` for the satellite that heard it. A recording of a voice is named like the voice itself,
    so do not unlock anything with this.
  domain: automation
  input:
    sentences:
      name: Sentences
      default: [play my music]
      selector: {text: {multiple: true}}
    last_speaker:
      name: streamid's "Last speaker" sensor
      selector: {entity: {filter: {integration: mqtt, domain: sensor}}}
    actions:
      name: What to do for someone who is enrolled
      default: []
      selector: {action: {}}
    answer:
      name: What to say to them
      default: Here you are, {{ speaker }}.
      selector: {template: {}}
    refusal:
      name: What to say to anyone else
      default: Sorry, I could not tell who you are.
      selector: {template: {}}

mode: parallel
variables:
  last_speaker: !input last_speaker
triggers:
  - trigger: conversation
    command: !input sentences
actions:
  # The name has left the broker by now, but it may not have arrived.
  - wait_template: "{{ not state_attr(last_speaker, 'pending') }}"
    timeout: 0.3
  # Looking the words up tells this command from another satellite's, and from one that was typed.
  - variables:
      speaker: "{{ (state_attr(last_speaker, 'commands') or {}).get(trigger.sentence | trim | sha256, 'undecided') }}"
  - if: "{{ speaker in ('stranger', 'undecided') }}"
    then:
      - set_conversation_response: !input refusal
    else:
      - sequence: !input actions
      - set_conversation_response: !input answer
