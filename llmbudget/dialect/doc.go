// Package dialect reads and writes what LLM providers speak. It works on bytes, headers and readers: it never
// dials, waits or retries.
//
// One attempt at one provider goes like this:
//
//  1. [ReadRequest] checks the caller's body, once for all attempts.
//  2. [Target.Prepare] gives the [Exchange] to send, or a [*CannotHonourError]: skip that provider.
//  3. [ReadLimits] reads the rate-limit headers of whatever comes back.
//  4. If [Exchange.Streams], use [Exchange.OpenStream]; otherwise [Exchange.ReadAnswer].
//
// Whatever comes out is in the caller's dialect. Whatever goes wrong at the provider is a [*Failure].
package dialect
