import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from latentmdp.donut.one_pixel import OnePixelEncoder
from latentmdp.errors import UserError
from latentmdp.networks import images
from latentmdp.networks.decoders import Decoder
from latentmdp.networks.dynamics import ConvTransition
from latentmdp.networks.encoders import Embedding, Encoder, embed
from latentmdp.networks.mlp import Dense
from latentmdp.networks.standardizing import Standardize

RNG = np.random.default_rng(0)


def pixels(*shape):
    return tf.constant(RNG.integers(256, size=shape, dtype=np.uint8))


def randomize(layer):
    layer.set_weights([0.4 * RNG.normal(size=weight.shape) for weight in layer.weights])


def test_shifts_move_a_whole_stack_and_repeat_the_edge():
    stacks = pixels(2, 3, 5, 5, 1)
    padded = np.pad(stacks, [(0, 0), (0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    shifted = images.shift(stacks, tf.constant([[1, -2], [0, 2]]))
    assert_array_equal(shifted, [padded[0, :, 3:8, 2:7], padded[1, :, 0:5, 4:9]])


def test_the_paper_encoders_sizes_and_its_use_of_the_context():
    encoder, stack = Encoder(), tf.repeat(pixels(1, 3, 84, 84, 3), 2, 0)
    latent = encoder(stack, tf.constant([[0.0, 1], [1, 0]])).latent
    assert encoder.head.kernel.shape == (35 * 35 * 32 + 2, 50)
    assert_allclose(np.std(latent, 1), 1, rtol=0.02)
    assert not np.allclose(*latent)


def test_an_image_that_is_too_small_is_refused():
    with pytest.raises(UserError, match="too small"):
        Encoder([(4, 3, 2)] * 3)(pixels(1, 1, 14, 14, 1), tf.zeros([1, 0]))


def test_the_patch_layer_is_a_strided_convolution():
    stack, context = pixels(3, 2, 8, 12, 3), tf.zeros([3, 0])
    fast, plain = (
        Encoder([], patch=(5, 4), latent_size=None),
        Encoder([(5, 4, 4)], latent_size=None),
    )
    fast(stack, context), plain(stack, context)
    randomize(fast)
    kernel, bias = fast.get_weights()
    plain.set_weights(
        [kernel.reshape(2, 4, 4, 3, 5).transpose(1, 2, 0, 3, 4).reshape(4, 4, 6, 5), bias]
    )
    assert_allclose(fast(stack, context).latent, plain(stack, context).latent, atol=1e-5)


@pytest.mark.parametrize("size", [32, 64])
def test_the_one_pixel_encoder_has_the_plain_ones_outputs_and_gradients(size):
    count = size * size
    stack = (np.eye(count) * RNG.integers(1, 256, count)).astype(np.uint8)
    stack, context = tf.constant(stack.reshape(-1, 1, size, size, 1)), tf.zeros([count, 0])
    sizes = [(2, 4, 2), (4, 4, 2), (8, 4, 2)]
    fast = OnePixelEncoder(activation="linear")
    plain = Encoder(sizes, "same", latent_size=2, layer_norm=False)
    fast(stack[:1], context[:1]), plain(stack[:1], context[:1])
    randomize(fast)
    plain.set_weights(fast.get_weights())
    direction, results = RNG.normal(size=(count, 2)), []
    for encoder in (fast, plain):
        with tf.GradientTape() as tape:
            latent = encoder(stack, context).latent
            loss = tf.reduce_mean(latent * direction)
        results.append([latent, *tape.gradient(loss, encoder.weights)])
    assert np.std(results[1][0], 0).min() > 0.01
    for ours, expected in zip(*results, strict=True):
        assert_allclose(ours, expected, atol=2e-4 * np.abs(expected).max())


def test_stacked_members_are_independent_layers():
    layer, x = (
        Dense(4, "dense", "relu", layer_norm=True, members=3),
        tf.random.normal([5, 2], seed=0),
    )
    layer(x)
    randomize(layer)
    for output, kernel, bias, gain in zip(layer(x), *layer.get_weights(), strict=True):
        normalized = keras.layers.LayerNormalization(epsilon=1e-5)(x @ kernel)
        assert_allclose(output, np.maximum(normalized * gain + bias, 0), atol=1e-4)


def test_the_conv_transition_is_the_taken_actions_convolution():
    model, actions = ConvTransition(), [2, 0, 2]
    latent = tf.random.normal([3, 5, 4, 2], seed=0)
    model(latent, tf.one_hot(actions, 3))
    randomize(model)
    kernels, biases = model.get_weights()
    for row, mean in enumerate(model(latent, tf.one_hot(actions, 3)).mean[0]):
        kernel, bias = kernels[actions[row]].reshape(3, 3, 2, 2), biases[actions[row]]
        expected = tf.nn.relu(tf.nn.conv2d(latent[row : row + 1], kernel, 1, "SAME") + bias)
        assert_allclose(mean, np.ravel(expected), atol=1e-5)


@pytest.mark.parametrize("latent_shape", [(2, 7), (2, 11, 11, 4)])
def test_the_decoder_reaches_the_images_size(latent_shape):
    decoder = Decoder([(4, 3, 1), (4, 4, 2), (3, 8, 4)])
    decoder.configure((84, 84, 4))
    assert decoder(tf.zeros(latent_shape)).shape == (2, 84, 84, 4)
    assert (decoder.mlp is None) == (len(latent_shape) == 4)


@pytest.mark.parametrize("xla", [False, True])
def test_a_lone_state_is_encoded_as_one_of_two(xla):
    def encoder(stack, context):
        rows = tf.cast(tf.shape(stack)[0], tf.float32)
        return Embedding(context + rows, context)

    for count, given in ((1, 2), (3, 3)):
        context = np.arange(count, dtype="f")[:, None]
        specs = [tf.TensorSpec([None, 1])] * 2
        for signature in (None, specs):
            call = tf.function(lambda *x: embed(encoder, *x), signature, jit_compile=xla)
            assert_allclose(call(context, context), [context + given, context])


def test_a_context_for_the_agent_alone_leaves_the_latent_as_it_is():
    encoder = Encoder([(2, 3, 2)], trunk=5, context_scale=3, context_to_agent=True)
    features, latent = encoder(tf.repeat(pixels(1, 2, 8, 8, 3), 2, 0), tf.eye(2))
    assert_allclose(latent[0], latent[1], atol=1e-6)
    assert_allclose(features[:, 5:], 3 * np.eye(2))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("setting", ["start_as_identity", "predicts_change"])
def test_a_conv_transition_can_start_by_predicting_no_change(size, gaussian, setting):
    latent = tf.random.uniform([3, 5, 4, 2], seed=0)
    model = ConvTransition(size, gaussian, **{setting: True})
    assert_allclose(model(latent, tf.eye(3)).mean[0], tf.reshape(latent, [3, -1]))


def test_standardizing_shares_one_variance_and_remembers_only_training():
    layer, x = Standardize(), tf.constant([[7.0, 1.0], [7.0, 5.0]])
    expected = np.array([[0, -2], [0, 2]]) / np.sqrt(2.001)  # The variances are 0 and 4.
    for _ in range(150):
        assert_allclose(layer(x, training=True), expected, rtol=1e-6)
    layer(100 * x)
    assert_allclose(layer(x[1:]), expected[1:], atol=1e-4)


@pytest.mark.parametrize("patch", [None, (4, 2)])
def test_a_standardizing_encoder_is_blind_to_a_fixed_background(patch):
    encoder = Encoder([(4, 3, 1)], patch=patch, latent_size=5, standardize=True)
    sprites, context = pixels(6, 2, 8, 8, 1) // 2, tf.zeros([6, 0])
    on_black = encoder(sprites, context, training=True).latent
    on_scenery = encoder(sprites + pixels(8, 8, 1) // 2, context, training=True).latent
    assert_allclose(on_scenery, on_black, atol=1e-4)
    assert np.std(on_black, 0).min() > 0.1


@pytest.mark.parametrize("side", [3, 8, 20])
def test_the_default_encoder_sees_every_corner_of_a_small_image(side):
    images = np.full((5, 1, side, side, 1), 128, np.uint8)
    images[[1, 2, 3, 4], 0, [0, 0, -1, -1], [0, -1, 0, -1]] = 255
    latent = Encoder()(tf.constant(images), tf.zeros([5, 0])).latent.numpy()
    assert np.abs(latent[1:] - latent[0]).max(1).min() > 1e-5


def test_the_default_encoder_tells_a_vector_from_its_double():
    encoder = Encoder()
    encoder.keep_context(has_image=False)
    latent = encoder(tf.zeros([2, 1, 1, 1, 1], tf.uint8), tf.constant([[1.0, 2], [2, 4]])).latent
    assert_allclose(latent[1], 2 * latent[0], rtol=1e-5)
