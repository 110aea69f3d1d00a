"""Every action that the audit log can hold, and the sentence with which pages show it.

An action is a topic, a dot and a verb. Its sentence is a Django template, which gets the event's `subject` and each of
its details by name. Events are never rewritten, so a detail that an earlier release did not record needs an `if`.
"""

_REASON = " {{ reason }}"
_WITH_TOKEN = "{% if with_token %}, because the token that created it was revoked{% endif %}."
_WITH_MEMORY = "{% if memory %}, with its memory{% endif %}."
_AND_OTHERS = "{% if detail.others %} and {{ detail.others|length|intcomma }} more{% endif %}"
_AS_USER = "{% if user %}, as the user {{ user }}{% endif %}."
_NETWORK_ACCESS = (
    "{% if network == 'default' %}the workspace's default{% elif network == 'none' %}no access"
    "{% elif network == 'open' %}the whole internet{% else %}{{ network }}{% endif %}"
)
_WHOSE = "{% if label %} for {{ label }}{% elif person %} for {{ person }}{% endif %}"
_AND_STOPPED = "{% if stop %}, and stopped its sandboxes{% endif %}."

IN_A_WORKSPACE = {
    "account.add_second_factor": (
        "{% if passkey %}Added the passkey {{ passkey }}.{% else %}Turned on two-factor sign-in.{% endif %}"
    ),
    "account.change_password": "Changed their password.",
    "account.git": "Changed their git settings.{% if repo %} Their dotfiles come from {{ repo }}.{% endif %}",
    "account.recover": (
        "Recovered the account {{ subject }}, which removed its password and second factor."
        "{% if revoked %} The account's tokens, SSH keys and invitations were revoked too.{% endif %}"
    ),
    "account.remove_second_factor": (
        "{% if passkey %}Removed the passkey {{ passkey }}.{% else %}Removed their authenticator app.{% endif %}"
    ),
    "account.reset_password": "Reset their password with an emailed link.",
    "account.set_password": "Set a password.",
    "account.sign_in": "Signed in.",
    "account.sign_in_failed": (
        "Refused a sign-in as {{ subject }}, because the "
        "{% if factor == 'code' %}two-factor code{% else %}password{% endif %} was wrong."
        "{% if is_last %} Further failures like this one are not recorded for up to a day.{% endif %}"
    ),
    "allowance.set": "Set the monthly allowance to {{ minutes|intcomma }} minute{{ minutes|pluralize }}.",
    "budget.set": (
        "{% if amount %}Set the monthly budget" + _WHOSE + " to {{ amount|currency }}."
        "{% else %}Removed the budget" + _WHOSE + ".{% endif %}"
    ),
    "command.input": "Sent {{ size|bytes }} of input to {{ line }} in {{ subject }}.",
    "command.run": "Ran {{ line }} in {{ subject }}.",
    "command.signal": (
        "{% if signal == 9 %}Killed{% else %}Sent {{ signal|signal_name }} to{% endif %}"
        " {{ line|default:'a command' }} in {{ subject }}."
    ),
    "credit.adjustment": "Adjusted the credit by {{ amount|currency }}, with the reference {{ reference }}.",
    "credit.grant": "Granted {{ amount|currency }} of credit, with the reference {{ reference }}.",
    "credit.purchase": "Added {{ amount|currency }} of credit, which {{ paid_by }} bought.",
    "credit.refund": "Refunded {{ amount|cut:'-'|currency }} of credit, with the reference {{ reference }}.",
    "drive.create": "Created the drive {{ subject }} in the region {{ region }}, for up to {{ size_gib }} GiB.",
    "drive.delete": "Deleted the drive {{ subject }}.",
    "drive.grow": "Let the drive {{ subject }} hold up to {{ size_gib|intcomma }} GiB.",
    "file.delete": "Deleted {{ path }} in {{ subject }}.",
    "file.download": "Downloaded {{ path }}" + _AND_OTHERS + " from {{ subject }}" + _AS_USER,
    "file.make_folder": "Made the folder {{ path }} in {{ subject }}" + _AS_USER,
    "file.move": "Moved {{ path }} to {{ target }} in {{ subject }}.",
    "file.upload": "Uploaded {{ size|bytes }} to {{ path }}" + _AND_OTHERS + " in {{ subject }}" + _AS_USER,
    "file.view": "Viewed {{ path }} in {{ subject }}.",
    "file.watch": "Watched {{ path }} in {{ subject }} for changes.",
    "image.cancel": "Cancelled the making of the image {{ subject }}.",
    "image.create": "Stored the image {{ subject }}, which has the digest {{ digest }} and {{ size|bytes }} of files.",
    "image.delete": "Deleted the image {{ subject }}." + _REASON,
    "image.empty_cache": "Emptied the build cache of its {{ count|intcomma }} step{{ count|pluralize }}.",
    "image.fail": "Could not make the image {{ subject }}." + _REASON,
    "image.request": (
        "Asked to {% if source == 'devcontainer' %}build{% else %}{{ source }}{% endif %} the image {{ subject }}"
        "{% if origin %} from {{ origin }}{% endif %}."
    ),
    "invitation.create": "Invited {{ subject }}, with the {{ role }} role.",
    "invitation.withdraw": "Withdrew the invitation for {{ subject }}" + _WITH_TOKEN,
    "member.join": "Joined the workspace with the {{ role }} role, invited by {{ invited_by }}.",
    "member.leave": "Left the workspace, and gave up the {{ was }} role.",
    "member.limits": (
        "Changed the limits of {{ person|default:'each developer' }}."
        "{% if 'max_running' in detail %} Running sandboxes: {{ max_running|default:'not set' }}.{% endif %}"
        "{% if 'largest_size' in detail %} Largest size: {{ largest_size|default:'not set' }}.{% endif %}"
        "{% if 'monthly_spend' in detail %} Monthly spend:"
        " {% if monthly_spend %}{{ monthly_spend|currency }}{% else %}not set{% endif %}.{% endif %}"
    ),
    "member.remove": "Removed {{ subject }}, who had the {{ was }} role.",
    "member.role": (
        "{% if was %}Changed the role of {{ subject }} from {{ was }} to {{ role }}."
        "{% else %}Gave {{ subject }} the {{ role }} role.{% endif %}"
    ),
    "member.transfer_ownership": "Transferred ownership to {{ subject }}, and became an admin.",
    "port.connect": "Connected to <code>{{ detail.line|cut:'connect to ' }}</code> from inside {{ subject }}.",
    "preset.delete": "Deleted the preset {{ subject }}.",
    "preset.save": "Saved the preset {{ subject }}.",
    "preview.expose": (
        "Gave port {{ port }} of {{ subject }} a preview."
        "{% if keep_host %} Its server gets the preview's own host name.{% endif %}"
    ),
    "preview.share": (
        "{% if link %}Made a share link to{% else %}Let anyone open{% endif %} port {{ port }} of {{ subject }}"
        "{% if ttl %}, for {{ ttl }}{% endif %}."
    ),
    "preview.unexpose": "Removed the preview of port {{ port }} of {{ subject }}.",
    "preview.unshare": (
        "{% if link %}Revoked a share link to{% else %}Ended public access to{% endif %}"
        " port {{ port }} of {{ subject }}."
    ),
    "preview.visit": (
        "{% if shared_by %}A visitor opened{% else %}Opened{% endif %} the preview of port {{ port }} of {{ subject }}"
        "{% if link %}, with a link from {{ shared_by }}{% elif shared_by %}, which {{ shared_by }} made public"
        "{% endif %}."
    ),
    "registry.add": "Added the registry {{ subject }}{% if username %}, with the user {{ username }}{% endif %}.",
    "registry.remove": "Removed the registry {{ subject }}.",
    "repository.comment": "Commented on pull request #{{ pull_request }} of {{ subject }}.",
    "repository.push": "Forwarded a push of commit {{ commit }} from {{ subject }} to {{ ref }}.",
    "repository.push_large": (
        "Let {{ subject }} upload {{ count|intcomma }} Git LFS file{{ count|pluralize }}, of {{ size|bytes }}."
    ),
    "repository.push_refused": "Refused a push of commit {{ commit }} from {{ subject }} to {{ ref }}.",
    "repository.register": (
        "Registered the repository {{ subject }}, for {{ writable|yesno:'cloning and pushing,cloning only' }}."
        "{% if workflows %} Pushes may change its workflows.{% endif %}"
    ),
    "repository.remove": "Removed the repository {{ subject }}.",
    "sandbox.access": (
        "Saved the access settings of {{ subject }}."
        "{% if only == 'everyone' %} All members may use the sandbox."
        "{% elif only %} Only owners, admins and {{ only }} may use the sandbox."
        "{% elif only is not None %} Only owners and admins may use the sandbox.{% endif %}"
        "{% if start_on_connect is not None %} The sandbox {{ start_on_connect|yesno:'starts,does not start' }}"
        " when someone connects.{% endif %}"
    ),
    "sandbox.ask_to_start": "Asked an admin to start {{ subject }}.",
    "sandbox.create": (
        "Created the {% if persistent %}persistent {% endif %}sandbox {{ subject }}"
        "{% if parent %} as a fork of {{ parent }}{% endif %}"
        "{% if preset %} with the preset {{ preset }}{% endif %}"
        "{% if snapshot %} from the snapshot {{ snapshot }}{% elif image %} from the image {{ image }}{% endif %},"
        " with the size {{ size }} and {{ disk_gib|intcomma }} GiB of disk."
        "{% if repo %} The sandbox clones {{ repo }}{% if branch %} and works on {{ branch }}{% endif %}.{% endif %}"
        "{% if docker %} The sandbox runs Docker.{% endif %}"
        "{% if secrets %} The sandbox has the secrets {{ secrets }}.{% endif %}"
        "{% if mounts %} The sandbox mounts {{ mounts }}.{% endif %}"
        "{% if line %} Each start runs {{ line }}.{% endif %}"
    ),
    "sandbox.delete": "Deleted the sandbox {{ subject }}.",
    "sandbox.expire": "Deleted the sandbox {{ subject }}, because its lifetime ended.",
    "sandbox.extend": "Extended the lifetime of {{ subject }} by {{ added }}.",
    "sandbox.fail": "Marked the sandbox {{ subject }} as failed." + _REASON,
    "sandbox.fork": "Forked the sandbox {{ subject }} into {{ count|intcomma }} more.",
    "sandbox.give_up": "Gave up starting the sandbox {{ subject }}." + _REASON,
    "sandbox.keep_running": "Did not pause the sandbox {{ subject }}, which is still running." + _REASON,
    "sandbox.lose_drive": "Deleted the drive {{ drive }}, which {{ subject }} had mounted at {{ path }}.",
    "sandbox.network": "Set the network access of {{ subject }} to " + _NETWORK_ACCESS + ".",
    "sandbox.pause": "Paused the sandbox {{ subject }}." + _REASON,
    "sandbox.persist": "Made {{ subject }} persistent, with a lifetime of {{ ttl }}.",
    "sandbox.resume": "Resumed the sandbox {{ subject }}." + _REASON,
    "sandbox.snapshot": "Saved {{ subject }} as the snapshot {{ snapshot }}" + _WITH_MEMORY,
    "sandbox.start": "Started the sandbox {{ subject }}.",
    "sandbox.stop": "Stopped the sandbox {{ subject }}." + _REASON,
    "sandbox.update": (
        "{% if was %}Renamed the sandbox {{ was }} to{% else %}Changed the sandbox{% endif %} {{ subject }}."
        "{% if size %} Size: {{ size }}.{% endif %}{% if disk_gib %} Disk: {{ disk_gib }} GiB.{% endif %}"
        "{% if 'mounts' in detail %} Drives: {{ mounts|default:'none' }}.{% endif %}"
        "{% if 'labels' in detail %} Labels: {{ labels|default:'none' }}.{% endif %}"
        "{% if 'secrets' in detail %} Secrets: {{ secrets|default:'none' }}.{% endif %}"
        "{% if variables %} Changed variables: {{ variables }}.{% endif %}"
        "{% if idle_stop %} Idle stop: {{ idle_stop }}.{% endif %}"
        "{% if on_idle %} When idle: {{ on_idle }}.{% endif %}"
        "{% if on_expiry %} On expiry: {{ on_expiry }}.{% endif %}"
        "{% if 'line' in detail %} Each start runs"
        " {% if detail.line %}{{ line }}{% else %}nothing{% endif %}.{% endif %}"
    ),
    "secret.delete": "Deleted the secret {{ subject }}.",
    "secret.set": (
        "{% if new_value %}Stored a value for{% else %}Changed{% endif %} the secret {{ subject }}, which"
        " {% if hosts %}goes only to {{ hosts }}{% else %}is an ordinary variable{% endif %}."
        " It can be attached by {{ attachable_by }}{% if agents %}, and by their agents{% endif %}."
    ),
    "secret.use": (
        "Sent {% if secret %}the secret {{ secret }}{% else %}a secret that is now deleted{% endif %}"
        " from {{ subject }} to {{ host }}."
    ),
    "service_account.create": (
        "Created the service account {{ subject }}, with the {{ role }} role and the {{ scope }} scope."
    ),
    "service_account.delete": "Deleted the service account {{ subject }}, which had the {{ was }} role.",
    "service_account.rotate": "Gave the service account {{ subject }} a new secret.",
    "snapshot.create": "Created the snapshot {{ subject }} from the sandbox {{ sandbox }}" + _WITH_MEMORY,
    "snapshot.delete": "Deleted the snapshot {{ subject }}.",
    "ssh_key.add": "Added the SSH key {{ subject }} ({{ fingerprint }}).",
    "ssh_key.remove": "Removed the SSH key {{ subject }} ({{ fingerprint }})" + _WITH_TOKEN,
    "statement.company": (
        "Changed the company's details on statements."
        "{% if emails %} Statements are also emailed to {{ emails }}.{% endif %}"
    ),
    "task.cancel": "Cancelled the task {{ subject }}.",
    "task.create": "Created the task {{ subject }}, which runs {{ line }} on the branch {{ branch }} of {{ repo }}.",
    "task.end": "The task {{ subject }} {% if state == 'cancelled' %}was {% endif %}{{ state }}.",
    "terminal.end": (
        "The terminal that {{ opened_by }} opened in {{ subject }} ended after {{ seconds|duration }}."
        "{% if state == 'interrupted' %} The sandbox had stopped, or could not be reached.{% endif %}"
    ),
    "terminal.join": "Joined the terminal of {{ opened_by }} in {{ subject }}, to {{ may_type|yesno:'type,watch' }}.",
    "terminal.open": "Opened a terminal in {{ subject }}, running {{ line }}.",
    "terminal.share": "Let {{ person }} {{ may_type|yesno:'type in,watch' }} a terminal in {{ subject }}.",
    "terminal.unshare": "Stopped sharing a terminal in {{ subject }} with {{ person }}.",
    "token.create": "Created the token {{ subject }}, with the {{ scope }} scope.",
    "token.revoke": "Revoked the token {{ subject }}" + _WITH_TOKEN,
    "token.rotate": "Gave the token {{ subject }} a new secret.",
    "webhook.create": "Added a webhook that sends to {{ subject }}.",
    "webhook.delete": "Deleted the webhook that sent to {{ subject }}.",
    "webhook.disable": "Disabled the webhook that sends to {{ subject }}." + _REASON,
    "webhook.enable": "Enabled the webhook that sends to {{ subject }}.",
    "workspace.agents_share_previews": "{{ allowed|yesno:'Let,Stopped letting' }} agents' tokens share previews.",
    "workspace.close": "Closed the workspace {{ subject }}.",
    "workspace.create": "Created the workspace {{ subject }}{% if owner %}, owned by {{ owner }}{% endif %}.",
    "workspace.lifetime": "Set the longest lifetime of a sandbox to {{ ttl }}.",
    "workspace.limits": (
        "Changed the limits of {{ subject }}."
        "{% if 'max_running' in detail %} Running sandboxes:"
        " {{ max_running|default_if_none:'the default'|intcomma }}.{% endif %}"
        "{% if 'max_commands' in detail %} Running commands:"
        " {{ max_commands|default_if_none:'the default'|intcomma }}.{% endif %}"
        "{% if 'max_frozen_gib' in detail %} Frozen memory, in GiB:"
        " {{ max_frozen_gib|default_if_none:'the default'|intcomma }}.{% endif %}"
        "{% if 'storage_quota_gib' in detail %} Storage: {% if storage_quota_gib is None %}no limit"
        "{% else %}{{ storage_quota_gib|intcomma }} GiB{% endif %}.{% endif %}"
    ),
    "workspace.network": (
        "Set the workspace's network access to " + _NETWORK_ACCESS + ","
        " as {{ enforced|yesno:'a limit on every sandbox,the default for sandboxes' }}."
    ),
    "workspace.presets_only": "{{ enforced|yesno:'Held,Stopped holding' }} developers to the presets.",
    "workspace.rename": "Renamed the workspace from {{ was }} to {{ subject }}.",
    "workspace.sign_in_rule": (
        "{% if rule == 'any' %}Let people sign in to {{ subject }} in any way."
        "{% else %}Required {{ rule }} for signing in to {{ subject }}.{% endif %}"
    ),
}

# Only operators do these, and they belong to no workspace's log.
IN_THE_INSTALLATION = {
    "account.sign_in_link": "Created a sign-in link for {{ subject }}.",
    "host.drain": "Began to drain the host {{ subject }}" + _AND_STOPPED,
    "host.invite": "Created a token with which the host {{ subject }} can join.",
    "host.join": "Joined as the host {{ subject }}, at {{ address }}.",
    "host.resume": "Let sandboxes start on the host {{ subject }} again" + _AND_STOPPED,
    "host.revoke": "Revoked the host {{ subject }}.",
    "installation.take_over": "Let this restored copy take over as {{ subject }}.",
    "operator.add": "Made {{ subject }} an operator.",
    "operator.remove": "Removed {{ subject }} from the operators.",
    "prices.cancel": "Cancelled a price list ({{ subject }}){% if changes %} that set {{ changes }}{% endif %}.",
    "prices.change": "Saved a price list ({{ subject }}).",
    "secret_key.replace_lost": "Replaced the secret key, which was lost.",
    "secret_key.rotate": "Replaced the {% if leaked %}leaked {% endif %}secret key.",
    "size.add": "Added the size {{ subject }}, with the multiplier {{ multiplier }}×.",
    "size.make_default": "Made {{ subject }} the default size.",
    "size.offer": "Offered the size {{ subject }}.",
    "size.retire": "Retired the size {{ subject }}.",
}

SENTENCES = IN_A_WORKSPACE | IN_THE_INSTALLATION
TOPICS = sorted({action.partition(".")[0] for action in IN_A_WORKSPACE})
