"""The figures of `mejaj dialog`."""
