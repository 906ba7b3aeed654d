"""The Messages API: requests, replies, retries and costs."""
