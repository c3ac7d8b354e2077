"""Fits a classic model to a table with text labels and gaps, scores it on held-out rows, and saves it."""

import pickle

import numpy as np

from treadle import ml

random = np.random.default_rng(0)
x = random.normal(size=(2000, 4))
y = np.where(np.hypot(x[:, 0], x[:, 1]) < 1.2, "inside", "outside")
x[random.random(x.shape) < 0.02] = np.nan

model = ml.make_pipeline(ml.SimpleImputer(), ml.RandomForestClassifier(50, random_state=1))
accuracy = model.fit(x[:1500], y[:1500]).score(x[1500:], y[1500:])
restored = pickle.loads(pickle.dumps(model))

print(f"accuracy {accuracy:.3f}; the origin is {restored.predict([[0, 0, 0, 0]])[0]}")
if accuracy < 0.9:
    raise SystemExit("The forest should have learned the circle.")
