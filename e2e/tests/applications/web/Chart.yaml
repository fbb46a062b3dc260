apiVersion: v2
name: web
description: One CloneSet on the real node.
version: 1.0.0
