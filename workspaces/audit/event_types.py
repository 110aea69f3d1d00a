"""The actions that a workspace's audit log can hold. Each is a topic, a dot and a verb."""

_VERBS = {
    "account": "add_second_factor change_password recover remove_second_factor reset_password set_password sign_in",
    "allowance": "set",
    "budget": "set",
    "command": "run signal",
    "credit": "adjustment grant purchase refund",
    "drive": "create delete",
    "file": "delete download move upload view",
    "invitation": "create withdraw",
    "member": "join leave remove role transfer_ownership",
    "port": "connect",
    "repository": "comment push push_refused register remove",
    "sandbox": "access ask_to_start create delete expire fail give_up lose_drive network persist snapshot start stop",
    "snapshot": "create delete",
    "ssh_key": "add remove",
    "task": "cancel create end",
    "terminal": "end open",
    "token": "create revoke",
    "webhook": "create delete disable enable",
    "workspace": "create limits network",
}

TOPICS = list(_VERBS)
ACTIONS = [f"{topic}.{verb}" for topic, verbs in _VERBS.items() for verb in verbs.split()]
