import gc

import pytest

from mejaj.core.process import importing


def test_importing_leaves_the_collector_as_it_was_even_after_an_error():
    with pytest.raises(ImportError), importing():
        with importing():
            assert not gc.isenabled()
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled() and not gc.get_freeze_count()
