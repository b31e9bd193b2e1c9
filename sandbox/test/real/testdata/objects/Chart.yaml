apiVersion: v2
name: objects
version: 1.0.0
description: Whatever objects its values list
