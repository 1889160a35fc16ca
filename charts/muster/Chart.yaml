apiVersion: v2
name: muster
description: muster's server, and a GraphScope coordinator that launches through muster
version: 0.1.0
appVersion: 0.1.0
