# Each flag, under the first release that has it. `check-profiles --record` adds to this.
