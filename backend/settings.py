"""Settings, each also read from TANGENTSCOPE_<NAME>."""

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

MAX_JSON_BYTES = 4 * 2**20
MAX_JSON_DEPTH = 7  # a prompt of states with channels, in three dimensions


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TANGENTSCOPE_", env_ignore_empty=True)

    redis_url: str | None = Field(None, description="Without it, the store is in memory")
    token: SecretStr | None = Field(None, description="The secret that every client must send")
    allowed_hosts: str = Field("", description="Further names of this server, with commas between")
    device: str = Field("auto", description="Where checkpoints run: cpu, cuda, cuda:1 or mps")
    threads: int | None = Field(None, ge=1, description="Of a worker; all cores by default")
    job_seconds: float = Field(300, gt=0, description="For one audit or one step of a study")
    job_gib: float | None = Field(None, gt=0, description="Memory of a worker's computing process")
    upload_gib: float = Field(2, gt=0, description="Memory of the process that reads uploads")
    data_gib: float = Field(2, gt=0, description="The size of a file in /uploads")
    lease_seconds: float = Field(10, ge=1, description="Until a dead worker's job is handed on")
    cache_mib: float = Field(256, gt=0, description="Finished studies get a further quarter of it")
    max_queued_audits: int = Field(256, ge=1, description="Beyond these, the reply is 429")
    max_queued_studies: int = Field(16, ge=1, description="Beyond these, the reply is 429")

    @property
    def data_bytes(self) -> int:
        return int(self.data_gib * 2**30)

    @field_validator("redis_url")
    @classmethod
    def _real_redis(cls, url: str | None) -> str | None:
        if url and not url.startswith(("redis://", "rediss://", "redis+sentinel://", "unix://")):
            raise ValueError("must look like redis://host:6379/0 or unix:///path/redis.sock")
        return url
