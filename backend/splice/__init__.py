"""Keep the sources' own faces wherever the surface did not change, and splice new faces in between.

The aim is that of Bischoff and Kobbelt (Structure Preserving CAD Model Repair, 2005). *Seeds* lie where the sources are
faulty, and where the result leaves them. The sources are cut back to some distance from the seeds, the contoured mesh
to a little less, and a strip of triangles spans each gap. Wherever a join fails its checks, more seeds are sown.
"""
