"""The SDK for asyncio. The calls to the API are written here, and `blocking` wraps them."""
