"""What node and gateway share: settings files, messages, topics and the MQTT link."""
