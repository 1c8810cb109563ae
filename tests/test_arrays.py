import numpy as np
import pytest
from scipy.sparse import csr_array

from qkforecast.arrays import finite_array
from qkforecast.errors import InputError


def test_a_masked_value_is_missing():
    with pytest.raises(InputError, match="NaN in row 1"):
        finite_array("X", np.ma.masked_equal([[1.0], [-999.0]], -999.0))


@pytest.mark.parametrize("values", [[10**400], [1j], ["a"], [[1], [1, 2]]])
def test_what_is_no_real_array_is_refused(values):
    with pytest.raises(InputError, match="real numbers"):
        finite_array("X", values)


def test_an_array_like_needs_only_to_convert():
    class OnlyConverts:
        def __array__(self, dtype=None, copy=None):
            return np.arange(3)

        def __array_function__(self, *arguments):
            raise TypeError("only conversion is allowed")

    assert finite_array("X", OnlyConverts()).tolist() == [0.0, 1.0, 2.0]


def test_a_sparse_matrix_is_named_as_such():
    with pytest.raises(InputError, match="sparse"):
        finite_array("X", csr_array(np.eye(2)))
