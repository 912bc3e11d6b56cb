"""For `accept`: which recorded exchange an edited request takes the place of, and whether its reply can still stand."""
