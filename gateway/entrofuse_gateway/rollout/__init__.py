from entrofuse_gateway.parts import Part


class Rollouts(Part):
    pass
