apiVersion: v2
name: muster
description: muster's server, and a GraphScope coordinator that launches through muster
version: 0.2.0
appVersion: 0.2.0
