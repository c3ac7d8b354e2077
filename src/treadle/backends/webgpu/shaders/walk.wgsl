// Where element `index` of a shape lies in each of three tensors. See Dispatch::walk.
fn places_of(index: u32) -> vec3u {
  var places = vec3u();
  var rest = index;
  for (var axis = 0u; axis < p.rank; axis++) {
    let dimension = p.walk[axis];
    places += rest % dimension.x * dimension.yzw;
    rest /= dimension.x;
  }
  return places;
}
