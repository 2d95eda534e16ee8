from entrofuse_gateway.parts import Part


class WebServer(Part):
    pass
