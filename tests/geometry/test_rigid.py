import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_data.geometry.rigid import RigidTransform

POINTS = np.random.default_rng(0).normal(size=(5, 3))


def transform(seed):
    return RigidTransform(Rotation.random(rng=seed).as_matrix(), 100 * POINTS[seed])


def test_a_product_applies_its_right_side_first_and_an_inverse_undoes_it():
    a_to_b, b_to_c = transform(0), transform(1)
    in_c = (b_to_c @ a_to_b).apply(POINTS)
    np.testing.assert_allclose(in_c, b_to_c.apply(a_to_b.apply(POINTS)))
    np.testing.assert_allclose((a_to_b.inverse() @ b_to_c.inverse()).apply(in_c), POINTS)


def test_a_transform_takes_a_point_where_it_is_told_to():
    quarter_turn = Rotation.from_euler("z", 90, degrees=True).as_matrix()
    moved = RigidTransform.taking(np.array((1, 0, 0)), np.array((5, 5, 5)), quarter_turn)
    np.testing.assert_allclose(moved.apply(np.array([(1, 0, 0), (2, 0, 0)])), [(5, 5, 5), (5, 6, 5)])
