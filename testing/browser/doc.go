// Package browser tests the operator's page in headless Chromium, which it finds in $CHROMIUM or on PATH.
//
//	go test -tags browser ./testing/browser [-screenshots DIR]
package browser
