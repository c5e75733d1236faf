"""The marker is checked only when there is a second machine, which the released homes do not have."""

from django.utils.crypto import salted_hmac

from chat.utils.storage import read_file
from superchat.home.cluster_checks import write_storage_marker


def test_the_storage_marker_is_the_one_that_version_0_1_0_wrote():
    write_storage_marker("key")
    expected = salted_hmac("superchat.joining", "superchat-installation", "key", algorithm="sha256")
    assert read_file("superchat-installation") == expected.hexdigest().encode()
