apiVersion: v2
name: churnguard
description: Names the controllers that hot-loop, fight over fields or recreate objects, and holds them to a budget
type: application
version: 0.1.0
appVersion: 0.1.0
