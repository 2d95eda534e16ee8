"""The features that a gateway runs beside storing and fusing."""

from entrofuse_gateway.enrolment import Enrolment
from entrofuse_gateway.home_assistant import HomeAssistant
from entrofuse_gateway.latest import Latest
from entrofuse_gateway.peers import Peers
from entrofuse_gateway.roll_call import RollCall
from entrofuse_gateway.rollout import Rollouts
from entrofuse_gateway.status_answers import StatusAnswers
from entrofuse_gateway.web import WebServer

PARTS = (StatusAnswers, RollCall, Peers, Enrolment, Rollouts, Latest, HomeAssistant, WebServer)
