// Package views turns stored records into the messages that the API shows. It reads snapshots, changes nothing, and
// leaves it to its callers to check that a token may see an app.
package views
