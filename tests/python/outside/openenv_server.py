"""An OpenEnv environment that pays for odd numbers. Its argument is the port."""

import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Add(Action):
    a: int


class Total(Observation):
    total: int


class Counter(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=None, episode_id=None, **_):
        self.total = 0
        return Total(total=0)

    def step(self, action, timeout_s=None, **_):
        self.total += action.a
        return Total(total=self.total, reward=action.a % 2, done=True)

    @property
    def state(self):
        return State()


app = create_fastapi_app(Counter, Add, Total, max_concurrent_envs=32)
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
