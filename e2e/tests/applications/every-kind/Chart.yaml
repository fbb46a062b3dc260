apiVersion: v2
name: every-kind
description: A sound object of each kind that users write. It needs a pod named target on the real node.
version: 1.0.0
