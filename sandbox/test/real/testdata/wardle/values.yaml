# The pod is Ready at once, and answers only after so many seconds.
delay: 10
# A change restarts it.
revision: 1
