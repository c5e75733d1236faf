from chat.admin import agents, stream, tickets, work

__all__ = ["agents", "stream", "tickets", "work"]
