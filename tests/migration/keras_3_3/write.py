"""Writes this folder's files. Run it here, with keras==3.3.3."""

import keras
import numpy as np

if __name__ == "__main__":
    layers = keras.layers
    body = [layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.GRU(2)]
    model = keras.Sequential([keras.Input((4,)), layers.Embedding(3, 2, mask_zero=True), *body])
    model.set_weights([np.random.normal(size=old.shape) for old in model.get_weights()])
    model.save("model.keras")
    model.save("model.h5")
    np.savetxt("scores.txt", model(np.array([[1, 2, 0, 0], [2, 2, 2, 1]])))
