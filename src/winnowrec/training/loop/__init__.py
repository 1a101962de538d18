"""The gradient loop that every trained model shares."""
