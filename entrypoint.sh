#!/bin/sh
exec shiftwork "$@"
