from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("bridges", "0002_protect_channel_agent")]

    operations = [
        migrations.RenameModel("WantedThread", "PendingThread"),
        migrations.RenameField("channelplace", "heard_at", "last_received_at"),
        migrations.RenameField("channelplace", "sent_since_heard", "sent_count_since_received"),
        migrations.RenameField("channelplace", "is_home", "is_default_conversation"),
        migrations.RenameField("channelplace", "own", "is_account_holder_chat"),
        migrations.RenameField("remotemessage", "ours", "is_outbound"),
        migrations.RenameField("reaction", "shown", "displayed_status"),
        migrations.RenameField("channel", "pairs", "requires_pairing"),
        migrations.RenameField("connection", "since", "state_changed_at"),
        migrations.RenameField("connection", "login_requested", "is_login_requested"),
        migrations.RenameField("sender", "name_only", "is_name_only"),
        migrations.RenameField("sender", "from_file", "is_imported"),
    ]
