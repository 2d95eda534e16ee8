from entrofuse_gateway.parts import Part


class Enrolment(Part):
    pass
