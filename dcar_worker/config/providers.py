"""Where reviews are sent. Only the workers' file can say so."""

from typing import Literal

from dcar_client.settings import Name, Section


class Provider(Section):
    protocol: Literal["chat", "messages"]
    base_url: Name
    api_key_env: str = ""
