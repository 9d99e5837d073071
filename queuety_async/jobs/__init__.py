"""The classes that users subclass, and the running job."""
