// Package model holds belay's values, generated from the stored schema, with their defaults and their
// validation. A value that has been stored is immutable: clone it to change it.
//
// It imports no other package of belay and does no I/O.
package model
