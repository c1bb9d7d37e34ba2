package model

import "time"

// StreamGrace is how long routers let a stream hold up a restart while nothing else can serve.
const StreamGrace = 2 * time.Second
