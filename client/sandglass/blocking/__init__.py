"""The SDK for ordinary, blocking code. Each class wraps its counterpart in `aio`, and is thread-safe."""
