from entrofuse_gateway.parts import Part


class HomeAssistant(Part):
    pass
