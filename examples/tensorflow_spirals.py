"""An ordinary TensorFlow script, which tells three spirals apart. Run it with `surefit run`."""

import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(1)

labels = np.random.randint(3, size=12_000)
radius = np.random.uniform(0.1, 1, labels.shape)
angle = 6 * radius + labels * 2 * np.pi / 3 + np.random.normal(0, 0.2, labels.shape)
points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype("float32")

rows = tf.data.Dataset.from_tensor_slices((points, labels))
test = rows.take(2_000).batch(500)
train = rows.skip(2_000).shuffle(10_000).batch(64).prefetch(tf.data.AUTOTUNE)

model = tf.keras.Sequential(
    [
        tf.keras.Input((2,)),
        tf.keras.layers.Dense(64, activation="relu"),
        tf.keras.layers.Dense(64, activation="relu"),
        tf.keras.layers.Dense(3, activation="softmax"),
    ]
)
model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train, epochs=10, verbose=2)

loss, accuracy = model.evaluate(test, verbose=0)
print(f"Test accuracy: {accuracy:.3f}")
