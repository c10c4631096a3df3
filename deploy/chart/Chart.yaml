apiVersion: v2
name: scheduler-extender
description: A second, stock kube-scheduler with the extender as its sidecar
version: 0.1.0
appVersion: 0.1.0
