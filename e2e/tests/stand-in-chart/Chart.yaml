apiVersion: v2
name: stand-in
description: The objects that a release of OpenKruise installs, with pods that do nothing
version: 1.0.0
