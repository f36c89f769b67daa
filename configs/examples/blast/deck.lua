-- Put this line at the top of your own deck. Nothing in this file is a BLAST keyword.
local run = dofile("parameters.lua")

-- run.b, run.q and run.s are this run's parameters, and run.impact_speed is in cm/µs.
-- Along 0 < y < run.height:
--   the impactor  is -run.impactor_thickness < x < 0
--   the Lucite    is 0 < x < run.impact_side(y)
--   the target    is run.impact_side(y) < x < run.free_face(y)
print(run.impact_side(0), run.free_face(0))

-- Your mesh, materials and output go here.
