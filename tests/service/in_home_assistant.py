"""Runs Home Assistant Core under its own Python, set up as a user would in its interface.

Arguments: its config folder, the broker's port and the proxy's. Each line of standard input is a JSON list of
commands to give at once. Each is answered with a line of JSON.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path

from homeassistant import bootstrap, config, config_entries, core, core_config, loader
from homeassistant.setup import async_setup_component

INTEGRATIONS = ("homeassistant", "http", "assist_pipeline", "automation")


async def start(folder):
    """Only what is under test: a full start would load the frontend, and look for devices on the network."""
    hass = core.HomeAssistant(folder)
    loader.async_setup(hass)
    hass.config.skip_pip = True
    settings = await config.async_hass_config_yaml(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, settings)
    await bootstrap.async_load_base_functionality(hass)
    await core_config.async_process_ha_core_config(hass, {})
    for integration in INTEGRATIONS:
        assert await async_setup_component(hass, integration, settings), integration
    await hass.async_start()
    return hass


async def add_integration(hass, domain, *steps):
    result = await hass.config_entries.flow.async_init(domain, context={"source": "user"})
    for answers in steps:
        result = await hass.config_entries.flow.async_configure(result["flow_id"], answers)
    assert result["type"] == "create_entry", result


async def speak(hass, pipeline, path):
    from homeassistant.components import assist_pipeline, stt

    async def chunks():
        audio = await asyncio.to_thread(Path(path).read_bytes)
        for at in range(0, len(audio), 1024):
            yield audio[at : at + 1024]
            await asyncio.sleep(0)

    events = {}
    await assist_pipeline.async_pipeline_from_audio_stream(
        hass,
        context=core.Context(),
        event_callback=lambda event: events.update({event.type: event.data}),
        stt_metadata=stt.SpeechMetadata("en", "wav", "pcm", 16, 16000, 1),
        stt_stream=chunks(),
        pipeline_id=pipeline.id,
        audio_settings=assist_pipeline.AudioSettings(is_vad_enabled=False),  # or a pause would cut the command short
        end_stage=assist_pipeline.PipelineStage.INTENT,
    )
    return events["error"]["code"] if "error" in events else said(events["intent-end"]["intent_output"])


async def type_in(hass, text):
    return said(await hass.services.async_call("conversation", "process", {"text": text}, True, return_response=True))


def said(result):
    return result["response"]["speech"]["plain"]["speech"]


async def main(folder, broker_port, proxy_port):
    hass, played = await start(folder), []
    from homeassistant.components import assist_pipeline

    hass.services.async_register("media_player", "play_media", lambda call: played.append(dict(call.data)))
    other = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
    broker = {"broker": "127.0.0.1", "port": int(broker_port), "other_settings": other}
    await add_integration(hass, "mqtt", {"next_step_id": "broker"}, broker)
    await add_integration(hass, "wyoming", {"host": "127.0.0.1", "port": int(proxy_port)})
    await hass.async_block_till_done()
    (provider,) = hass.states.async_entity_ids("stt")
    pipeline = await assist_pipeline.async_create_default_pipeline(hass, provider, None, "streamid")

    while line := await asyncio.to_thread(sys.stdin.readline):
        played.clear()
        answers = await asyncio.gather(
            *(
                speak(hass, pipeline, each["audio"]) if "audio" in each else type_in(hass, each["text"])
                for each in json.loads(line)
            )
        )
        states = {state.entity_id: {"state": state.state, **state.attributes} for state in hass.states.async_all()}
        print(json.dumps({"answers": answers, "played": played, "states": states}, default=str), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(*sys.argv[1:]))
