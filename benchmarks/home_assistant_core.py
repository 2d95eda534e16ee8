"""A real Home Assistant core with only its MQTT integration. It runs in Home Assistant's Python, not ours.

Arguments: a folder for its state, and a broker's port on loopback. For each line on standard input, it prints a
line of JSON with its entities, its devices, and every warning that it has logged.
"""

import asyncio
import json
import logging
import sys
from logging.handlers import BufferingHandler

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.const import __version__
from homeassistant.helpers import device_registry, entity_registry


def snapshot(hass, complaints):
    devices, entities = device_registry.async_get(hass), entity_registry.async_get(hass)
    entry = hass.config_entries.async_entries("mqtt")[0].entry_id
    names = {device.id: device.name for device in device_registry.async_entries_for_config_entry(devices, entry)}
    states = {
        f"{names[entity.device_id]}: {entity.original_name}": {"state": state.state, **state.attributes}
        for entity in entity_registry.async_entries_for_config_entry(entities, entry)
        if (state := hass.states.get(entity.entity_id))
    }
    warnings = [record.getMessage() for record in complaints.buffer]
    return {"version": __version__, "devices": sorted(names.values()), "entities": states, "warnings": warnings}


async def main(folder, port):
    complaints = BufferingHandler(capacity=10**6)
    logging.basicConfig(level=logging.WARNING, handlers=[complaints, logging.StreamHandler()])
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    # Its web server would listen on every address, and MQTT needs it only for uploading certificates.
    hass.config.components.update(["http", "file_upload"])
    if known := hass.config_entries.async_entries("mqtt"):
        await hass.config_entries.async_setup(known[0].entry_id)
    else:
        entry = config_entries.ConfigEntry(
            domain="mqtt",
            title="loopback",
            data={"broker": "127.0.0.1", "port": int(port), "protocol": "5"},
            options={},
            source="user",
            unique_id=None,
            version=2,
            minor_version=1,
            discovery_keys={},
            subentries_data=(),
        )
        await hass.config_entries.async_add(entry)
    await hass.async_start()
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(snapshot(hass, complaints), default=str), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
