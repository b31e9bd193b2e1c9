apiVersion: v2
name: real-web
version: 1.0.0
description: A web server that keeps answering while nodes are drained
