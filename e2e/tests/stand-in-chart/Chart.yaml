apiVersion: v2
name: stand-in
description: The objects that OpenKruise 1.9 installs, with pods that do nothing
version: 1.9.0
